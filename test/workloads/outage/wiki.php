<?php
// Slim, in PHP's own server.
error_reporting(E_ERROR);
require 'Slim/autoload.php';

function parse_markup()
{
    $depth = 0;
    for ($token = file_exists('nested-markup') ? 8000000 : 300000; $token > 0; $token--) {
        $depth += $token % 3;
    }
    return $depth;
}

function save_page()
{
    flock(fopen('pages.lock', 'c'), LOCK_EX);
}

$_SERVER['SCRIPT_NAME'] = '/index.php';
$app = new Slim\App();
$app->get('/', function ($request, $response) {
    save_page();
    return $response->write(parse_markup());
});
$app->run();
