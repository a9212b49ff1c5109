"""What a result is written as: PNG, overlay, COCO and CVAT."""
