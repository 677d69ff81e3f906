"""What `fairsweep doctor` does: a small launch, and an examination of each worker."""
