"""A cluster's head on another machine: finding it, ssh, the mirror, and jobs."""
