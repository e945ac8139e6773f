"""The default losses: Quality Focal Loss for the Center Field, and L1 losses for the votes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from aerofield.fields.layout import AXIS, DIRECTION, LOG_ASPECT, LOG_SIZE, OFFSET, SQUARE

GOOD_IOU, MIN_QUALITY = 0.7, 0.3
"""A cell's target is scaled by its box's IoU over the first, kept between the second and 1."""
SHIFT_COST, SIZE_COST, ASPECT_COST = 1.2, 1.5, 0.6
"""Roughly what -log IoU rises by for a unit of error in the offset (in sides of the box), in the
log size and in the log aspect ratio."""
SQUARE_COST, SQUARE_COST_FLOOR = 0.3, 0.08
"""For the vote that gives a square's angle. It fades as a box gets slender enough to show it."""
AXIS_WEIGHT = 0.5
"""Of the axis beside the front: it still teaches the line where the front is a guess."""
CORNERS = 0.5
"""How far real objects fill their boxes' corners, from an ellipse's 0 to a rectangle's 1."""


class Target(NamedTuple):
    """The target of a batch at one stride. Cells are counted across the whole batch, row by row."""

    centres: Tensor
    """(cells, classes)"""
    centre_weights: Tensor
    """(cells, classes); zero where the truth is unknown."""
    voter_cells: Tensor
    """(voters,)"""
    voter_classes: Tensor
    """(voters,)"""
    vote_channels: Tensor
    """(voters, votes)"""
    votes: Tensor
    """(voters, votes)"""
    edge_weights: Tensor
    """(voters,)"""
    direction_weights: Tensor
    """(voters,); zero where the front is unknown."""
    is_envelope: Tensor
    """(voters,); whether the votes describe only the object's bounds along two given axes."""


def field_losses(field: Tensor, target: Target) -> Tensor:
    """Sum the Center, Edge and Direction losses (3,) of a field (n, rows, cols, channels).

    The Center loss is Quality Focal Loss (Li et al., 2020): cross-entropy to a soft target, times
    the squared error. A cell that votes for a poor box gets a lower target, so that scores rank
    boxes too.
    """
    cells = field.reshape(-1, field.shape[-1]).float()
    votes = cells[target.voter_cells[:, None], target.vote_channels]
    votes = torch.where(target.is_envelope[:, None], envelope_votes(votes, target.votes), votes)
    errors = votes - target.votes
    box_error, square_error = _box_errors(errors, target.votes)
    edge = ((box_error + square_error) * target.edge_weights).sum()
    front, axis = errors[:, DIRECTION].reshape(-1, 2, 2).norm(dim=2).unbind(1)
    direction = ((front + AXIS_WEIGHT * axis) * target.direction_weights).sum()

    quality = (torch.exp(-box_error.detach()) / GOOD_IOU).clamp(MIN_QUALITY, 1)
    quality = quality.masked_fill(target.is_envelope, 1)  # a loose label must not lower the peak
    centres = target.centres.clone()
    centres[target.voter_cells, target.voter_classes] *= quality
    logits = cells[:, : centres.shape[1]].contiguous()
    entropy = functional.binary_cross_entropy_with_logits(logits, centres, reduction="none")
    centre = (entropy * (logits.sigmoid() - centres).square() * target.centre_weights).sum()
    return torch.stack([centre, edge, direction])


def envelope_votes(votes: Tensor, envelopes: Tensor) -> Tensor:
    """Turn votes (n, votes) for oriented boxes into votes for their bounds along other boxes' axes.

    Crops are rotated at random, so the network cannot tell where those axes lie, and only the true
    oriented box matches every envelope. The idea is that of H2RBox (Yang et al., 2023).
    """
    axis, elongation = envelopes[:, AXIS], votes[:, LOG_ASPECT].clamp(-3, 3)
    along = (elongation * axis).sum(dim=1)
    across = elongation[:, 0] * axis[:, 1] - elongation[:, 1] * axis[:, 0]
    log_aspect = (elongation.square().sum(dim=1) + 1e-4).sqrt()
    even = log_aspect.cosh() + CORNERS * across.abs() / (log_aspect + 0.2)
    odd = log_aspect.sinh() / log_aspect * along
    log_length, log_width = (even + odd).log() / 2, (even - odd).log() / 2
    bounds = envelopes.clone()
    bounds[:, LOG_SIZE] = votes[:, LOG_SIZE] + (log_length + log_width) / 2
    bounds[:, LOG_ASPECT] = (log_length - log_width)[:, None] * axis
    # Offsets are in units of the box's size, which differs from its envelope's.
    shrinkage = torch.exp(-(log_length + log_width).detach() / 2)
    bounds[:, OFFSET] = votes[:, OFFSET] * shrinkage[:, None]
    return bounds


def _box_errors(errors: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Roughly -log IoU of each voted box; and the error of its angle, where it is near square."""
    elongation = votes[:, LOG_ASPECT].norm(dim=1)
    angle = torch.atan2(votes[:, LOG_ASPECT][:, 1], votes[:, LOG_ASPECT][:, 0]) / 2
    dx, dy = errors[:, OFFSET].unbind(1)
    slenderness = torch.exp(elongation / 2)
    along = (dx * angle.cos() + dy * angle.sin()).abs() / slenderness
    across = (dy * angle.cos() - dx * angle.sin()).abs() * slenderness
    shape = SIZE_COST * errors[:, LOG_SIZE].abs() + ASPECT_COST * errors[:, LOG_ASPECT].norm(dim=1)
    square_cost = SQUARE_COST_FLOOR + SQUARE_COST * torch.exp(-2 * elongation)
    square = errors[:, SQUARE].norm(dim=1) * square_cost
    return SHIFT_COST * (along + across) + shape, square
