"""The chosen image, whichever tab it comes from: compared with its full run, or under its attention."""
