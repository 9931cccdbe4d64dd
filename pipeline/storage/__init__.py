"""Where things are kept: atomic files, S3, locks, stamped tables and stored versions."""
