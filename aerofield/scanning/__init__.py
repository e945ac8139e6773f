"""The scan, from one region to a whole job."""
