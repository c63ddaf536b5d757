"""check, trace, bench and tune: plain results, no HTML."""
