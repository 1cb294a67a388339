"""Tables, arrays and images into a feature store, in four steps: sources, readers, columns, store.

pipeline.py takes those steps. dataset.py opens data for a run, and takes them only if it must.
"""
