"""Getting files: from the package, the cache, a download or the Hugging Face Hub. Needs no torch."""
