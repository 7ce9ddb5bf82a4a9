-- Stands for the real load: it fills the warehouse with one month.
DROP TABLE IF EXISTS shops;
DROP TABLE IF EXISTS sales;
CREATE TABLE shops (name text, region text);
CREATE TABLE sales (shop text, amount integer);
INSERT INTO shops VALUES ('north', 'eu'), ('south', 'eu'), ('west', 'us');
INSERT INTO sales VALUES ('north', 120), ('north', 80), ('south', 300), ('west', 50);
