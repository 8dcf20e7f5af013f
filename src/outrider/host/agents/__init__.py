"""Named agents: their files, and the three that come with Outrider."""
