"""The format of record.json, which holds all that is known before a run starts."""

from pydantic import BaseModel

FORMAT = 1
Option = str | bool | list[str]


class Code(BaseModel):
    commit: str | None = None
    origin: str | None = None
    changed: list[str] | None = None  # What differs from the commit. It is None if git could not tell.
    patch_gaps: list[str] = []  # Why changes.patch is not the whole change.
    files: dict[str, str] = {}  # The SHA-256 of the code and its settings files.


class Image(BaseModel):
    name: str
    id: str
    stack: str
    lock: str  # The SHA-256 of the lock that it was built from.
    packages: dict[str, str]  # The versions, by name.


class Mount(BaseModel):
    source: str
    target: str
    read_only: bool
    is_copy: bool = False  # Each task of a job had its own.


class Task(BaseModel):
    name: str  # That of its folder.
    values: dict[str, str] = {}


class Job(BaseModel):
    folder: str  # It holds a folder for each task.
    resources: list[str]  # As options of sbatch.
    at_once: str | None = None
    tasks: list[Task]
    is_by_hand: bool = False  # The user submitted a printed script, perhaps after changing the code.


class Record(BaseModel):
    format: int = FORMAT
    id: str
    dlstrata: str
    created: float  # Like every time here, it is in seconds since 1970.
    host: str
    folder: str  # Where it was started, which relative paths in the options are from.
    project: str
    options: dict[str, Option]
    command: list[str]
    workdir: str
    variables: dict[str, str]
    settings: dict[str, str]
    mounts: list[Mount]
    decisions: list[str]
    code: Code
    image: Image
    runtime: str
    cards: list[str] = []  # As nvidia-smi listed them. A job's are in its tasks' journals.
    driver: str | None = None
    repeats: str | None = None
    job: Job | None = None
