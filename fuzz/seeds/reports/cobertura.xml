<?xml version="1.0"?>
<coverage><sources><source>/work/shop/src</source></sources><packages><package name="shop"><classes>
<class name="cart" filename="cart.py"><lines><line number="1" hits="1"/><line number="2" hits="0"/></lines></class>
</classes></package></packages></coverage>
