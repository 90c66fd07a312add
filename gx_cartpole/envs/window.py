from typing import Any

import numpy as np

from ..utils.validation import import_extra
from .interface import FRAMES_PER_SECOND


class Window:
    """Shows frames in real time. It opens with the first frame."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._screen: Any = None
        self.is_closed_by_user = False

    def show(self, frame: np.ndarray) -> None:
        if self.is_closed_by_user:
            return
        pygame = import_extra("pygame", "window")
        if self._screen is None or not pygame.display.get_init():
            pygame.display.init()
            pygame.display.set_caption(self._title)
            self._screen = pygame.display.set_mode(frame.shape[1::-1])
            self._clock = pygame.time.Clock()
        self._screen.blit(pygame.image.frombuffer(frame.data, frame.shape[1::-1], "RGB"), (0, 0))
        self._clock.tick(FRAMES_PER_SECOND)
        pygame.display.flip()
        if pygame.event.get(pygame.QUIT):
            self.is_closed_by_user = True
            self.close()

    def close(self) -> None:
        if self._screen is not None:
            import_extra("pygame", "window").display.quit()
            self._screen = None
