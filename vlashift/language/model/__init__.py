"""The learned part of the reader. It needs torch and a download, so it is imported only when no template fits."""
