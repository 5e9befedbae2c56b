"""What every layer needs: errors, settings, files, compilation and random streams."""
