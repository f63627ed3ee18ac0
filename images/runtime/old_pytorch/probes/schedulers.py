from torch import optim
from torch.optim import lr_scheduler

from ... import MYPY
from .layer_values import numbers, weight

if MYPY:
    from typing import Any  # noqa: F401


def _optimizer(**group):
    # type: (**Any) -> Any
    return optim.SGD([dict(group, params=[weight(1.0)])], 1.0)


def _rates(scheduler, *epochs):
    # type: (Any, *Any) -> Any
    rates = []
    for epoch in epochs:
        scheduler.optimizer.step()
        scheduler.step(epoch)
        rates.append(scheduler.optimizer.param_groups[0]["lr"])
    return numbers(rates)


def scheduler_order():
    # type: () -> Any
    schedulers = lr_scheduler.StepLR(_optimizer(), 2, 0.5), lr_scheduler.ExponentialLR(_optimizer(), 0.5)
    return [_rates(scheduler, None, None, None) for scheduler in schedulers]


def scheduler_chaining():
    # type: () -> Any
    return _rates(lr_scheduler.ExponentialLR(_optimizer(), 0.5), 3, 3)


def scheduler_closed_form():
    # type: () -> Any
    scheduler = lr_scheduler.StepLR(_optimizer(), 2, 0.5)
    return _rates(scheduler, None, None) + numbers(scheduler.get_lr())


def scheduler_restart():
    # type: () -> Any
    optimizer = _optimizer(lr=0.25, initial_lr=1.0)
    lr_scheduler.CosineAnnealingLR(optimizer, 4)
    return optimizer.param_groups[0]["lr"]


def cosine_resume():
    # type: () -> Any
    optimizer = _optimizer(lr=0.25, initial_lr=1.0)
    lr_scheduler.CosineAnnealingLR(optimizer, 4, last_epoch=1)
    return numbers([optimizer.param_groups[0]["lr"]])


def scheduler_resume():
    # type: () -> Any
    optimizer = _optimizer(lr=0.25, initial_lr=1.0)
    lr_scheduler.ExponentialLR(optimizer, 0.5, last_epoch=2)
    return optimizer.param_groups[0]["lr"]


def plateau_arguments():
    # type: () -> Any
    return lr_scheduler.ReduceLROnPlateau(_optimizer(), "min", 0.1, 10, True).threshold


def verbose_schedulers():
    # type: () -> Any
    return lr_scheduler.ReduceLROnPlateau(_optimizer(), verbose=True).verbose


def scheduler_base_class():
    # type: () -> Any
    schedulers = lr_scheduler.StepLR(_optimizer(), 1), lr_scheduler.ReduceLROnPlateau(_optimizer())
    return [isinstance(one, lr_scheduler._LRScheduler) for one in schedulers]


def cyclic_resume():
    # type: () -> Any
    optimizer = _optimizer(initial_lr=0.1, momentum=0.5)
    return lr_scheduler.CyclicLR(optimizer, 0.1, 1.0, last_epoch=1).base_momentums
