"""One module for each kind of device. The core finds them by name."""
