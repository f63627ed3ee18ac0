"""The learning-rate schedulers, whose counting and formulas changed in most releases up to 1.4."""

from __future__ import absolute_import, division

import abc
import math
import sys
from collections import Counter

from torch.optim import Optimizer, lr_scheduler

from ... import MYPY
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from ..table import Release  # noqa: F401


_Base = getattr(lr_scheduler, "LRScheduler", None) or lr_scheduler._LRScheduler  # type: Any
_Plateau = lr_scheduler.ReduceLROnPlateau  # type: Any
_PLATEAU_ORDER = "optimizer mode factor patience verbose threshold threshold_mode cooldown min_lr eps"


def _rates(scheduler):
    # type: (Any) -> Any
    return [group["lr"] for group in scheduler.optimizer.param_groups]


def _milestones(scheduler):
    # type: (Any) -> Any
    milestones = scheduler.milestones
    return list(milestones.elements() if isinstance(milestones, Counter) else milestones)


def _cosine(scheduler, epoch):
    # type: (Any, Any) -> Any
    return 1 + math.cos(math.pi * epoch / scheduler.T_max)


# class -> the rate, from the scheduler and the initial rate
_CLOSED_FORMS = {
    "StepLR": lambda s, base: base * s.gamma ** (s.last_epoch // s.step_size),
    "MultiStepLR": lambda s, base: base * s.gamma ** sum(1 for one in _milestones(s) if one <= s.last_epoch),
    "ExponentialLR": lambda s, base: base * s.gamma**s.last_epoch,
    "CosineAnnealingLR": lambda s, base: s.eta_min + (base - s.eta_min) * _cosine(s, s.last_epoch) / 2,
}  # type: Dict[str, Any]


def _next_cosine(s, base, rate):
    # type: (Any, Any, Any) -> Any
    if s.last_epoch == 0:
        return base
    if (s.last_epoch - 1 - s.T_max) % (2 * s.T_max) == 0:  # The curve leaves its lowest point.
        return rate + (base - s.eta_min) * (2 - _cosine(s, 1)) / 2
    return s.eta_min + (rate - s.eta_min) * _cosine(s, s.last_epoch) / _cosine(s, s.last_epoch - 1)


# class -> the rate, from the scheduler, the initial rate and the last rate
_CHAINED = {
    "StepLR": lambda s, base, rate: (
        rate * s.gamma if s.last_epoch and not s.last_epoch % s.step_size else rate
    ),
    "MultiStepLR": lambda s, base, rate: rate * s.gamma ** _milestones(s).count(s.last_epoch),
    "ExponentialLR": lambda s, base, rate: rate * s.gamma if s.last_epoch else base,
    "CosineAnnealingLR": _next_cosine,
}  # type: Dict[str, Any]


def _use_formula(name, formula):
    # type: (str, Any) -> None
    def get_lr(inner, self):
        # type: (Any, Any) -> Any
        return [formula(self, base, rate) for base, rate in zip(self.base_lrs, _rates(self))]

    if hasattr(lr_scheduler, name):
        for_old_layers(getattr(lr_scheduler, name), "get_lr", get_lr)


def _keep_milestones(inner, self, optimizer, milestones, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> None
    inner(self, optimizer, milestones, *args, **kwargs)
    self.milestones = milestones if isinstance(milestones, (list, tuple)) else sorted(_milestones(self))


def _step(inner, self, epoch=None):
    # type: (Any, Any, Any) -> None
    self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
    self._get_lr_called_within_step = True
    for group, rate in zip(self.optimizer.param_groups, self.get_lr()):
        group["lr"] = rate
    self._get_lr_called_within_step = False
    self._last_lr = _rates(self)


def _count_as_before(written_for):
    # type: (Release) -> None
    def start(inner, self, optimizer, last_epoch=-1, verbose=False):
        # type: (Any, Any, Any, Any, Any) -> None
        if not isinstance(optimizer, Optimizer):
            raise TypeError("%s is not an Optimizer" % type(optimizer).__name__)
        if last_epoch == -1:
            for group in optimizer.param_groups:
                group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_epoch, self.verbose = optimizer, last_epoch, verbose
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._step_count = 1
        self.step(last_epoch + 1 if written_for < (1, 1) else max(last_epoch, 0))
        if written_for < (1, 1):
            self.last_epoch = last_epoch

    def start_restarts(inner, self, optimizer, T_0, T_mult=1, eta_min=0, last_epoch=-1, *args, **kwargs):
        # type: (Any, Any, Any, Any, Any, Any, Any, *Any, **Any) -> None
        inner(self, optimizer, T_0, T_mult, eta_min, last_epoch, *args, **kwargs)
        self.T_cur = last_epoch if written_for < (1, 2) else self.last_epoch

    def start_plateau(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        inner(self, *args, **kwargs)
        self.last_epoch = -1

    for_old_layers(_Base, "__init__", start)
    for_old_layers(_Base, "step", _step)
    for_old_layers(_Plateau, "__init__", start_plateau)
    for_old_layers(lr_scheduler.CosineAnnealingWarmRestarts, "__init__", start_restarts)


def scheduler_closed_form(written_for):
    # type: (Release) -> None
    _count_as_before(written_for)
    for name, formula in _CLOSED_FORMS.items():
        _use_formula(name, lambda s, base, rate, formula=formula: formula(s, base))
    for_old_layers(lr_scheduler.MultiStepLR, "__init__", _keep_milestones)


def scheduler_order(written_for):
    # type: (Release) -> None
    scheduler_closed_form(written_for)


def scheduler_chaining(written_for):
    # type: (Release) -> None
    _count_as_before(written_for)
    for name, formula in _CHAINED.items():
        _use_formula(name, formula)


def scheduler_restart(written_for):
    # type: (Release) -> None
    for name in ("ExponentialLR", "CosineAnnealingLR"):
        _use_formula(name, _CHAINED[name])
    for_old_layers(
        lr_scheduler.MultiplicativeLR,
        "get_lr",
        lambda inner, s: inner(s) if s.last_epoch > 0 else list(s.base_lrs),
    )


def cosine_resume(written_for):
    # type: (Release) -> None
    if written_for >= (1, 10):  # For earlier code, scheduler_restart has done it.
        _use_formula(
            "CosineAnnealingLR",
            lambda s, base, rate: _next_cosine(s, rate if s.last_epoch == 0 else base, rate),
        )


def _resume_with_a_step(inner, self):
    # type: (Any, Any) -> Any
    self._is_initial = self.last_epoch == 0
    try:
        return inner(self)
    finally:
        self._is_initial = False


def scheduler_resume(written_for):
    # type: (Release) -> None
    for name in ("ExponentialLR", "MultiplicativeLR", "LinearLR"):
        for_old_layers(getattr(lr_scheduler, name), "get_lr", _resume_with_a_step)
    for_old_layers(lr_scheduler.CosineAnnealingWarmRestarts, "step", _one_restart)


def _plateau_arguments(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    if len(args) > 4 and isinstance(args[4], float):  # That is a threshold, in the later order.
        return inner(self, *args, **kwargs)
    return inner(self, **dict(zip(_PLATEAU_ORDER.split(), args), **kwargs))


def plateau_arguments(written_for):
    # type: (Release) -> None
    for_old_layers(_Plateau, "__init__", _plateau_arguments)


def _accept_verbose(cls):
    # type: (Any) -> None
    import inspect

    position = len(inspect.signature(cls.__init__).parameters) - 1

    def start(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        verbose = kwargs.pop("verbose", False) or any(args[position:])
        inner(self, *args[:position], **kwargs)
        self.verbose = verbose

    for_old_layers(cls, "__init__", start)


def _report(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    if not getattr(self, "verbose", False):
        return inner(self, *args, **kwargs)
    before = _rates(self)
    result = inner(self, *args, **kwargs)
    for group, (old, new) in enumerate(zip(before, _rates(self))):
        if old != new:
            sys.stdout.write(
                "Epoch %s: the learning rate of group %d is now %.4e.\n" % (self.last_epoch, group, new)
            )
    return result


def verbose_schedulers(written_for):
    # type: (Release) -> None
    for cls in [getattr(lr_scheduler, name) for name in lr_scheduler.__all__]:
        if "__init__" in vars(cls):
            _accept_verbose(cls)
        if "step" in vars(cls):
            for_old_layers(cls, "step", _report)


class _AnyScheduler(abc.ABCMeta):
    """It derives from ABCMeta so that old schedulers can still be abstract classes."""

    def __subclasscheck__(cls, other):
        # type: (Any, Any) -> Any
        if cls is not lr_scheduler._LRScheduler:
            return type.__subclasscheck__(cls, other)
        return type.__subclasscheck__(cls, other) or (
            issubclass(other, _Base) and not issubclass(other, _Plateau)
        )

    def __instancecheck__(cls, instance):
        # type: (Any, Any) -> Any
        return cls.__subclasscheck__(type(instance))


def scheduler_base_class(written_for):
    # type: (Release) -> None
    lr_scheduler._LRScheduler = _AnyScheduler("_LRScheduler", (_Base,), {"__module__": lr_scheduler.__name__})


def _resume_cycle(inner, self, optimizer, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> None
    momenta = [group.get("momentum") for group in optimizer.param_groups]
    inner(self, optimizer, *args, **kwargs)
    resumed = (args[11] if len(args) > 11 else kwargs.get("last_epoch", -1)) != -1
    if resumed and self.cycle_momentum and None not in momenta:
        self.base_momentums = momenta
        self.get_lr()  # It sets the momentum.


def cyclic_resume(written_for):
    # type: (Release) -> None
    for_old_layers(lr_scheduler.CyclicLR, "__init__", _resume_cycle)


def _one_restart(inner, self, epoch=None):
    # type: (Any, Any, Any) -> None
    overdue = epoch is None and self.last_epoch >= 0 and self.T_cur + 1 >= 2 * self.T_i
    if overdue:  # The later remainder would skip more than one period.
        self.T_cur, self.T_i = self.T_cur + 1 - self.T_i, self.T_i * self.T_mult
        self.last_epoch += 1
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr):
            group["lr"] = rate
    else:
        inner(self, epoch)
