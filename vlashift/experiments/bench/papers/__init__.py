"""The experiments of the AbsVLA and IVA papers, on our own small models."""
