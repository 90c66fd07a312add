"""A registered task with its keywords, in the form that kernels and files need."""

from .base import Task

CompiledTask = Task
