"""From the user's files to clean posts, shares and follows."""
