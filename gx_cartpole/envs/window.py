"""A live window for frames."""

from typing import Any

import numpy as np

from ..utils.validation import import_extra


class Window:
    """A window opens with the first frame, and shows each for `step_seconds`."""

    def __init__(self, title: str, step_seconds: float) -> None:
        self._title, self._frames_per_second = title, 1 / step_seconds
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
        self._clock.tick(self._frames_per_second)
        pygame.display.flip()
        if pygame.event.get(pygame.QUIT):
            self.is_closed_by_user = True
            self.close()

    def close(self) -> None:
        if self._screen is not None:
            import_extra("pygame", "window").display.quit()
            self._screen = None
