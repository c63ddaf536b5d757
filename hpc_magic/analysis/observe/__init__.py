"""What `check` and `trace` share as observers of a simulated launch."""
