"""Small copies of the examples' images."""


def thumbnail(path: str) -> str | None:
    """A data URL, or None if the image is no longer there."""
    from bigclust.images import views

    jpeg = views.thumbnail(path)
    return views.data_url(jpeg) if jpeg else None
