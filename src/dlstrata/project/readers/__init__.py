"""A reader for each kind of project file."""

from dlstrata.project.readers import (
    conda_env,
    cuda,
    keras_json,
    notebook,
    python,
    readme,
    requirements,
    setup_py,
    theanorc,
)

# A file goes to the first reader whose pattern fits its name.
READERS = (
    setup_py.READER,
    python.READER,
    notebook.READER,
    requirements.READER,
    conda_env.READER,
    readme.READER,
    keras_json.READER,
    theanorc.READER,
    cuda.READER,
)
