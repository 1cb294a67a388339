from bigclust.cli import launch

launch()
