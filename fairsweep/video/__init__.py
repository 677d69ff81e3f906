"""From videos and whole photographs to face crops."""
