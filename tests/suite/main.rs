//! Longarm as its users meet it. One binary, to keep linking short.

mod fixtures;
