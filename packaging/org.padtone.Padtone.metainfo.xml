<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.padtone.Padtone</id>
  <name>Padtone</name>
  <summary>Study what prompt and padding tokens do in text-to-image models</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>MIT</project_license>
  <description>
    <p>
      Drag over prompt or padding tokens, replace them at the text encoder or inside each diffusion block, and see
      the images, attention maps and running CLIP and KID statistics. Run resumable studies, and export figures.
    </p>
  </description>
  <launchable type="desktop-id">padtone.desktop</launchable>
  <provides>
    <binary>padtone</binary>
    <binary>padtone-gui</binary>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
