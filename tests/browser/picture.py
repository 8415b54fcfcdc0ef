"""Takes the picture in the docs, from a `tokenweir demo --traffic` that has run for a few minutes.

python3 -m tests.browser.picture LINK light|dark FILE
"""

import sys
from pathlib import Path

from tests.browser.chromium import open_page

if __name__ == "__main__":
    link, scheme, file = sys.argv[1:]
    with open_page() as page:
        page.resize(1440, 1080, scale=1.5)
        page.prefer(scheme)
        page.call("Page.navigate", url=link)
        page.until_text("#spend", "forecast")
        page.screenshot(Path(file))
