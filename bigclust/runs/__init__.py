"""A run's folder.

`job` and `job_folder` write one, under the lock and identity of `folder`, `record` and `identity`. `finished`
opens one, for its `columns`, as the `previous` run, or `as_data`. The subpackages have what is in it.
"""
