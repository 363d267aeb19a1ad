"""Running, timing, checking and describing compiled models."""
