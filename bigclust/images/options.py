"""The options of images."""

from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Location, Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageOptions(Options):
    heading = "Images"

    masks: Annotated[
        str | None,
        Option("A folder or zip of the defects' masks.", "PATH", "those among the images"),
    ] = None
    boxes: Annotated[
        Location | None,
        Option(
            "COCO, Pascal VOC, YOLO or labelme annotations. Each box or polygon is a row, and --truth boxes "
            "takes their classes. 'whole' says that each image is one defect, already cut out.",
            "PATH",
            "whole images",
        ),
    ] = None
    encoder: Annotated[
        Location | None,
        Option(
            "Describe images with a pretrained network: resnet18, dinov2, a folder of their weights, or an "
            "ONNX file. Also joins a table's pictures to its features, as does 'descriptors'.",
            "NAME|PATH",
            "four descriptors; nothing is downloaded",
        ),
    ] = None
