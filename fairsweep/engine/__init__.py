"""Computing stages. Ray is imported only once there is something for it to compute."""
