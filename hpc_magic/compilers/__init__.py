"""Source to code and signatures."""
