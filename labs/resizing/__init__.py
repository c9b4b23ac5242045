"""What the nearest and interpolate labs share. It is not a lab itself."""
