/* A small font of capitals and digits, for the captions of a preview. */
#ifndef CORE_CLI_FONT_H
#define CORE_CLI_FONT_H

#include <stdbool.h>

/* A letter's cell, with the space to its neighbours. */
#define FONT_WIDTH 6
#define FONT_HEIGHT 9

/* Whether that pixel of the cell is set. A letter that the font lacks is a question mark. */
bool font_pixel(char letter, int row, int column);

#endif
