"""The package inside the image. It never imports the host package: they share only the JSON report."""
