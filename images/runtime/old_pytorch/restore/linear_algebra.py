"""Linear algebra under its LAPACK names, with the results in their old forms."""

from __future__ import absolute_import

from collections import namedtuple

import torch

from ... import MYPY
from ..wrapping import add, for_old_code, on_tensors

if MYPY:
    from typing import Any, Callable, Tuple  # noqa: F401

    from ..table import Release  # noqa: F401

_linalg = getattr(torch, "linalg", None)  # type: Any


def _write(out, value):
    # type: (Any, Any) -> Any
    """Fill an output. One that is all of a piece takes the result's layout, which is often by columns."""
    by_columns = value.dim() == 2 and value.t().is_contiguous() and not value.is_contiguous()
    if out.resize_(value.shape).is_contiguous() and by_columns:
        out.as_strided_(value.shape, (1, value.size(0)), out.storage_offset())
    return out.copy_(value)


def bring_back(name, function, fields="", on_tensor=True):
    # type: (str, Callable[..., Any], str, bool) -> None
    """Give old code a function and its method, where they are gone or only raise. They accept `out`."""
    named = namedtuple(name, fields) if fields else None  # type: Any
    if named:
        named.__reduce__ = lambda self: (tuple, (tuple(self),))

    def restored(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        out = kwargs.pop("out", None)
        result = function(*args, **kwargs)
        if isinstance(out, torch.Tensor):
            return _write(out, result)
        if out is not None:
            result = tuple(map(_write, out, result))
        return named(*result) if named else result

    for owner in (torch, torch.Tensor) if on_tensor else (torch,):
        if hasattr(owner, name):
            for_old_code(owner, name, lambda inner, *args, **kwargs: restored(*args, **kwargs))
        else:
            add(owner, name, restored)


def _columns(b):
    # type: (Any) -> Any
    return b.unsqueeze(1) if b.dim() == 1 else b


def _factor(A, pivot=True):
    # type: (Any, bool) -> Tuple[Any, ...]
    if hasattr(_linalg, "lu_factor_ex"):
        return tuple(_linalg.lu_factor_ex(A, pivot=pivot))
    return tuple(torch.lu(A, pivot, True))


def _solve(input, A):
    # type: (Any, Any) -> Tuple[Any, ...]
    if not hasattr(_linalg, "lu_factor_ex"):
        return tuple(torch.solve(_columns(input), A))
    b = _columns(input)
    batch = torch.broadcast_shapes(b.shape[:-2], A.shape[:-2])
    # With the same number of dimensions, the right side cannot be taken for a batch of vectors.
    A, b = A.expand(batch + A.shape[-2:]), b.expand(batch + b.shape[-2:])
    return _linalg.solve(A, b), _factor(A.detach())[0]


def _solve_triangular(b, A, upper=True, transpose=False, unitriangular=False):
    # type: (Any, Any, bool, bool, bool) -> Tuple[Any, ...]
    if not hasattr(_linalg, "solve_triangular"):
        return tuple(torch.triangular_solve(_columns(b), A, upper, transpose, unitriangular))
    matrix, upper = (A.transpose(-1, -2), not upper) if transpose else (A, upper)
    return _linalg.solve_triangular(matrix, _columns(b), upper=upper, unitriangular=unitriangular), A.clone()


def _cholesky(a, upper=True):
    # type: (Any, bool) -> Any
    if not hasattr(_linalg, "cholesky"):
        return torch.cholesky(a, upper)
    return _linalg.cholesky(a.transpose(-1, -2)).transpose(-1, -2) if upper else _linalg.cholesky(a)


def _btrifact(A, info=None, pivot=True):
    # type: (Any, Any, bool) -> Tuple[Any, ...]
    factors, pivots, failures = _factor(A, pivot)
    if info is not None:
        info.resize_(failures.shape).copy_(failures)
    elif (failures != 0).any():
        raise RuntimeError("btrifact could not factor a matrix, which is singular")
    return factors, pivots


def _btrisolve(b, LU_data, LU_pivots):
    # type: (Any, Any, Any) -> Any
    if b.dim() < LU_data.dim():
        return _btrisolve(b.unsqueeze(-1), LU_data, LU_pivots).squeeze(-1)
    if hasattr(_linalg, "lu_solve"):
        return _linalg.lu_solve(LU_data, LU_pivots, b)
    return torch.lu_solve(b, LU_data, LU_pivots)


def _pivoted_cholesky(a, upper=True):
    # type: (Any, bool) -> Tuple[Any, ...]
    half = (a if upper else a.t()).detach().triu()
    rest, factor, order = half + half.triu(1).t(), torch.zeros_like(half), list(range(len(a)))
    least = len(a) * torch.finfo(a.dtype).eps / 2 * rest.diag().max().item()
    for row in range(len(a)):
        diagonal = rest.diag().tolist()
        best = max(range(row, len(a)), key=lambda place: diagonal[order[place]])
        order[row], order[best] = order[best], order[row]
        if not diagonal[order[row]] > least:
            raise RuntimeError("pstrf: the matrix is rank deficient or not positive semidefinite")
        factor[row] = rest[order[row]] / diagonal[order[row]] ** 0.5
        rest -= factor[row, :, None] * factor[row]
    factor = factor[:, order].triu()
    return factor if upper else factor.t(), a.new_tensor(order, dtype=torch.int32)


def lapack_names(written_for):
    # type: (Release) -> None
    bring_back("gesv", _solve, "solution LU")
    bring_back("trtrs", _solve_triangular, "solution cloned_coefficient")
    bring_back("potrf", lambda a, upper=True: _cholesky(_one_triangle(a, upper, written_for < (1, 1)), upper))
    bring_back("potrs", lambda b, u, upper=True: torch.cholesky_solve(_columns(b), u, upper))
    bring_back("potri", lambda u, upper=True: torch.cholesky_inverse(u, upper))
    bring_back("pstrf", _pivoted_cholesky, "u pivot")
    bring_back("btrifact", _btrifact)
    bring_back("btrifact_with_info", _factor)
    bring_back("btrisolve", _btrisolve)
    bring_back("btriunpack", lambda *args, **kwargs: tuple(torch.lu_unpack(*args, **kwargs)), on_tensor=False)


def _least_squares(input, A):
    # type: (Any, Any) -> Tuple[Any, ...]
    """Return LAPACK's results: the residuals lie below the solution, and the factors of A are packed."""
    b, (rows, columns) = _columns(input), A.shape
    if rows >= columns:
        packed, scales = torch.geqrf(A)
        turned = torch.ormqr(packed, scales, b, True, True)
        return torch.cat([_solve_triangular(turned[:columns], packed[:columns])[0], turned[columns:]]), packed
    packed, scales = torch.geqrf(A.t())
    top = _solve_triangular(b, packed[:rows], transpose=True)[0]
    padded = torch.cat([top, top.new_zeros(columns - rows, b.size(1))])
    return torch.ormqr(packed, scales, padded, True, False), packed.t()


def gels(written_for):
    # type: (Release) -> None
    bring_back("gels", _least_squares, "solution QR")


def _eig(input, eigenvectors=False):
    # type: (Any, bool) -> Tuple[Any, ...]
    if not eigenvectors:
        return torch.view_as_real(_linalg.eigvals(input)), input.new_empty(0)
    values, vectors = _linalg.eig(input)
    # A conjugate pair's two columns held the real and the imaginary part of its first vector.
    packed = torch.where(values.imag < 0, -vectors.imag, vectors.real)
    return torch.view_as_real(values), packed.t().contiguous().t()


def _matrix_rank(input, tol=None, symmetric=False):
    # type: (Any, Any, bool) -> Any
    if isinstance(tol, bool):
        tol, symmetric = None, tol
    if symmetric:
        input = input.transpose(-1, -2)  # It read the upper triangle.
    return _linalg.matrix_rank(input, atol=tol, rtol=None if tol is None else 0.0, hermitian=symmetric)


def solve(written_for):
    # type: (Release) -> None
    bring_back("solve", _solve, "solution LU")


def solvers(written_for):
    # type: (Release) -> None
    bring_back("lstsq", _least_squares, "solution QR")
    bring_back("eig", _eig, "eigenvalues eigenvectors")
    bring_back("matrix_rank", _matrix_rank, on_tensor=False)


def _one_triangle(matrix, upper, wanted=True):
    # type: (Any, bool, bool) -> Any
    """Mirror the triangle that a function reads, so that the whole gradient goes to that one."""
    if not (wanted and matrix.requires_grad):
        return matrix
    half, inside = (matrix.triu(), matrix.triu(1)) if upper else (matrix.tril(), matrix.tril(-1))
    return half + inside.transpose(-1, -2)


def symeig(written_for):
    # type: (Release) -> None
    def decompose(input, eigenvectors=False, upper=True):
        # type: (Any, bool, bool) -> Tuple[Any, ...]
        input, side = _one_triangle(input, upper, written_for < (1, 3)), "U" if upper else "L"
        if eigenvectors:
            return tuple(_linalg.eigh(input, side))
        return _linalg.eigvalsh(input, side), torch.zeros_like(input) if written_for < (1, 4) else input.new(
            0
        )

    bring_back("symeig", decompose, "eigenvalues eigenvectors")


def cholesky_gradient(written_for):
    # type: (Release) -> None
    def cholesky(inner, input, upper=False, **kwargs):
        # type: (Any, Any, bool, **Any) -> Any
        return inner(_one_triangle(input, upper), upper, **kwargs)

    on_tensors("cholesky", cholesky)


def symeig_gradient(written_for):
    # type: (Release) -> None
    def decompose(inner, input, eigenvectors=False, upper=True, **kwargs):
        # type: (Any, Any, bool, bool, **Any) -> Any
        return inner(_one_triangle(input, upper), eigenvectors, upper, **kwargs)

    on_tensors("symeig", decompose)


def wide_orgqr(written_for):
    # type: (Release) -> None
    def orgqr(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if input.dim() != 2 or input.size(0) >= input.size(1) or "out" in kwargs:
            return inner(input, *args, **kwargs)
        square = input.size(0)
        return torch.cat([inner(input[:, :square], *args, **kwargs), input[:, square:]], 1)

    on_tensors("orgqr", orgqr)
