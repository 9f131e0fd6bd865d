"""The scorers or judges that the user has agreed to load, since a first use may download one."""

from PySide6.QtCore import QSettings


class Consent:
    def __init__(self, settings: QSettings, key: str) -> None:
        self._settings, self._key = settings, key

    @property
    def names(self) -> list[str]:
        return str(self._settings.value(self._key, "")).splitlines()

    def give(self, name: str) -> None:
        self._settings.setValue(self._key, "\n".join({*self.names, name}))
