"""Thin things and large pictures: accuracy beside a U-Net, and GeoTIFFs by windows."""
