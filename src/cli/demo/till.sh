# shellcheck shell=sh

# sum CENTS CENTS
sum() { echo $(($1 + $2)); }

# discount CENTS PERCENT: the price with that many percent taken off
discount() { echo $(($1 - $2)); }
