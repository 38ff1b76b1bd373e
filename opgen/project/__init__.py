"""From a folder of declarations to a package on disk, or in memory."""
