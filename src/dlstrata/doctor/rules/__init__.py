"""The rules that explain a failure of a project's code. The first that knows an error explains it."""

from collections.abc import Callable

from dlstrata.doctor.explanation import Context, Failure
from dlstrata.doctor.log_errors import Error
from dlstrata.doctor.rules import (
    companions,
    downloads,
    indentation,
    keywords,
    messages,
    missing_files,
    modules,
    names,
    pytorch,
    system_files,
    text_files,
    unreadable,
)

Rule = Callable[[Error, Context], Failure | None]

RULES: tuple[Rule, ...] = (
    indentation.explain,
    text_files.line_ends,
    downloads.explain,
    companions.refusal,
    pytorch.needs_nvcc,
    messages.explain,
    text_files.code_page,
    unreadable.explain,
    system_files.missing_library,
    system_files.missing_header,
    system_files.missing_program,
    missing_files.explain,
    companions.mismatch,
    modules.explain,
    modules.missing_extension,
    names.missing_import,
    names.missing_attribute,
    names.missing_member,
    keywords.explain,
)
# These are asked only if nothing else in the log is known, since their errors often follow from another.
LAST_RESORTS: tuple[Rule, ...] = (messages.explain_symptom,)
