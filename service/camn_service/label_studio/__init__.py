"""What a Label Studio ML backend needs: the project's labels, its pictures, and its regions."""
