"""Models and backbones on disk: manifests, downloads and migrations."""
