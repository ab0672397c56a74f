"""Reports, each one self-contained HTML file.

`report` writes the page for a log or a run's folder, and `training_page` renders the page for a risk model. `page`
gathers the values, `templates` fills the HTML files beside it with them, and `plots` draws the images. Jinja and
matplotlib are imported only when a page is made.
"""

from .page import report, training_page
from .tuning import tuning_page

__all__ = ["report", "training_page", "tuning_page"]
