"""A row of the table."""

from collections import namedtuple

LOUD = "loud"  # The later release raises an error.
SILENT = "silent"  # It gives other numbers.
REFUSED = "refused"  # The behaviour cannot be restored, so its use stops the process.

# name     The name that users see. With underscores, it names the function that restores it, and its probe.
# subject  The file in restore/, and in probes/, that has that function.
# since    The first release that had the behaviour.
# changed  The first release that no longer had it. Here "0.4" is 0.4.0, and "0.4.1" may be given.
# gives    What the probe returns on the releases in between.
Row = namedtuple("Row", "name subject kind since changed text gives")
