"""The dark and the light look. An explicit palette, because Qt's colour scheme does nothing on bare X11."""

from dataclasses import dataclass

import pyqtgraph
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from padtone_engine.wording.miniature_strip import DARK_COLOURS, LIGHT_COLOURS, Role


@dataclass(frozen=True)
class Theme:
    window: str
    card: str
    control: str
    border: str
    text: str
    muted: str
    accent: str
    warning: str
    alert: str
    roles: dict[Role, str]

    def paint_role(self, painter: QPainter, rect: QRectF, role: Role, radius: float = 0) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        hatching = [QBrush(QColor(self.card), Qt.BrushStyle.BDiagPattern)] if role == "clean" else []
        for brush in (QBrush(QColor(self.roles[role])), *hatching):
            painter.setBrush(brush)
            painter.drawRoundedRect(rect, radius, radius)


DARK = Theme(
    "#1E1F22", "#2B2D30", "#3A3D42", "#4A4E54", "#F0F0F0", "#A3A8B0", "#35698C", "#F2C464", "#54302F", DARK_COLOURS
)
LIGHT = Theme(
    "#FAFAFA", "#EEEFF1", "#DDDFE3", "#BFC3C9", "#202124", "#5F6368", "#0072B2", "#8A5300", "#FBE1DE", LIGHT_COLOURS
)


VIRIDIS = pyqtgraph.colormap.get("viridis")
DIVERGING = pyqtgraph.ColorMap([0, 0.25, 0.5, 0.75, 1], ["#053061", "#4393C3", "#F7F7F7", "#D6604D", "#67001F"])


def theme_of(widget: QWidget) -> Theme:
    return DARK if QApplication.palette(widget).window().color().lightness() < 128 else LIGHT


def apply_theme(theme: Theme) -> None:
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    palette = QPalette(QColor(theme.control), QColor(theme.window))
    roles = QPalette.ColorRole
    for role, colour in {
        roles.Base: theme.window,
        roles.AlternateBase: theme.card,
        roles.ToolTipBase: theme.card,
        roles.ToolTipText: theme.text,
        roles.PlaceholderText: theme.muted,
        roles.Highlight: theme.accent,
        roles.Accent: theme.accent,
        roles.HighlightedText: "#FFFFFF",
    }.items():
        palette.setColor(role, QColor(colour))
    for role in (roles.WindowText, roles.Text, roles.ButtonText):
        palette.setColor(role, QColor(theme.text))
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(theme.roles["clean"]))
    app.setPalette(palette)
    app.setStyleSheet(
        f"""
        #card {{ background: {theme.card}; border-radius: 6px; }}
        #notice {{ background: {theme.alert}; border-radius: 6px; }}
        #heading {{ color: {theme.muted}; font-weight: bold; }}
        #muted {{ color: {theme.muted}; }}
        #note {{ color: {theme.warning}; }}
        #plain {{ background: transparent; border: none; }}
        QPushButton {{ background: {theme.control}; border: 1px solid transparent; border-radius: 5px;
                       padding: 4px 9px; }}
        QPushButton:hover, QPushButton:focus {{ border-color: {theme.muted}; }}
        QPushButton:checked, QPushButton#primary {{ background: {theme.accent}; color: white; }}
        QPushButton::menu-indicator {{ image: none; width: 0; }}
        QLineEdit {{ background: {theme.window}; border: 1px solid {theme.border}; border-radius: 5px;
                     padding: 3px 6px; placeholder-text-color: {theme.muted}; }}
        QLineEdit:focus {{ border-color: {theme.roles["prompt"]}; }}
        QLineEdit:disabled {{ background: {theme.card}; }}
        QScrollBar {{ background: transparent; }}
        QScrollBar:vertical {{ width: 9px; }}
        QScrollBar:horizontal {{ height: 9px; }}
        QScrollBar::handle {{ background: {theme.border}; border-radius: 4px; min-width: 9px; min-height: 9px; }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ background: transparent; }}
        QMainWindow::separator {{ background: {theme.window}; width: 6px; height: 6px; }}
        QProgressBar {{ background: {theme.control}; border: none; border-radius: 3px; max-height: 6px; }}
        QProgressBar::chunk {{ background: {theme.roles["prompt"]}; border-radius: 3px; }}
        QPushButton:disabled, QPushButton#primary:disabled {{ background: {theme.card};
                                                              color: {theme.roles["clean"]}; }}
        QCheckBox::indicator, QListView::indicator {{ width: 11px; height: 11px; border-radius: 3px;
                                                      border: 1px solid {theme.muted}; }}
        QCheckBox::indicator:checked, QListView::indicator:checked {{ background: {theme.roles["prompt"]}; }}
        QDialog QListView {{ border: 1px solid {theme.border}; border-radius: 5px; }}
        QTabWidget::pane {{ border: none; }}
        QTabBar::tab {{ background: transparent; color: {theme.muted}; padding: 5px 12px;
                        border-bottom: 2px solid transparent; }}
        QTabBar::tab:selected {{ color: {theme.text}; border-color: {theme.roles["prompt"]}; }}
        QTabBar::tab:focus, QTabBar::tab:hover {{ background: {theme.card}; }}
        QSplitter::handle {{ background: transparent; }}
        QStatusBar::item {{ border: none; }}
        """
    )
