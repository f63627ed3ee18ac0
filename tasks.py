"""The tasks of `invoke` in a checkout; the installed `dlstrata` command runs the same ones."""

from dlstrata.cli.program import collection_for_invoke

namespace = collection_for_invoke()
