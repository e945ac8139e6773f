"""The Region Fitting Algorithm: from fields to boxes."""
