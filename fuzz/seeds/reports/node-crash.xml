<testsuites><!--
file:///work/shop/src/cart.ts:4
  const sum = (;
               ^

SyntaxError: Unexpected token ';'
✖ cart.test.js (4ms)
-->
<testcase name="cart.test.js" classname="test"><failure message="test failed"/></testcase>
<testcase name="works" classname="test"><failure>Not equal:
    at f (cart.test.js:3:1)</failure></testcase>
<testcase name="works" classname="test"/>
<testsuite name="mypy"><testcase classname="mypy" name="mypy"><failure>src/cart.py:1: error: no</failure></testcase></testsuite>
</testsuites>
