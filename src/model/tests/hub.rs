use std::fs;
use std::path::Path;

use super::mock_hub::{Fault, MockHub, source};
use super::tiny_model::{bert, with};
use crate::model::{Embedder, Hub, ModelSource, files};

#[test]
fn a_source_is_a_name_or_a_folder_and_never_escapes_the_cache() {
    assert_eq!("./a/b".parse::<ModelSource>().unwrap(), ModelSource::Folder("./a/b".into()));
    assert_eq!(crate::model::DEFAULT_EMBEDDER.parse::<ModelSource>().unwrap(), ModelSource::default());
    for bad in ["", "a", "a/", "a/b/c", "a/..", "a/b?c", "a--b/c", "a-/b", "a/模型", "https://example.com/a"] {
        assert!(bad.parse::<ModelSource>().is_err(), "{bad}");
    }
}

#[test]
fn the_environment_picks_the_cache_folder() {
    let folder = |variables: &[(&str, &str)]| {
        Hub::from_variables(|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())).cache_folder
    };
    let service = ("CACHE_DIRECTORY", "/var/cache/tokenweir:/var/cache/other");
    assert_eq!(folder(&[("TOKENWEIR_MODELS", "/models"), service]).unwrap(), Path::new("/models"));
    assert_eq!(folder(&[("TOKENWEIR_MODELS", ""), service]).unwrap(), Path::new("/var/cache/tokenweir/models"));
    assert!(folder(&[]).unwrap().ends_with("tokenweir/models"));
}

#[tokio::test]
async fn pulls_at_once_and_later_share_one_download() {
    let mock = MockHub::start(bert(), None).await;
    let (hub, source) = (mock.hub(), source());
    assert!(!hub.is_on_disk(&source));
    let (first, second) = tokio::join!(hub.pull(&source), hub.pull(&source));
    let folder = hub.pull(&source).await.unwrap();
    assert_eq!([first.unwrap(), second.unwrap()], [folder.clone(), folder.clone()]);
    assert_eq!(mock.weights_requests().len(), 1);
    assert_eq!(mock.folders(), ["example--tiny"]);
    Embedder::load(&folder).unwrap().embed("a b").unwrap();
}

#[tokio::test]
async fn a_failed_download_says_what_to_do_and_leaves_nothing() {
    for (fault, advice) in [
        (Fault::CutShort, "try again"),
        (Fault::CutShortWithoutLength, "model.safetensors arrived damaged"),
        (Fault::Status(503), "set HF_ENDPOINT"),
        (Fault::Status(401), "set HF_TOKEN"),
        (Fault::Status(404), "check the name"),
    ] {
        let mock = MockHub::start(bert(), Some(fault.clone())).await;
        let error = mock.hub().pull(&source()).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{fault:?}: {error}");
        assert_eq!(mock.folders(), [""; 0]);
        mock.recover();
        mock.hub().pull(&source()).await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_small_file_stops_the_download_before_the_weights() {
    for (file, content, message) in [
        (files::CONFIG, r#"{"model_type": "gpt2"}"#, r#"model_type "gpt2" is not supported"#),
        (files::TOKENIZER, "<html>Sign in</html>", "tokenizer.json arrived damaged"),
    ] {
        let mock = MockHub::start(with(bert(), file, content), None).await;
        let error = mock.hub().pull(&source()).await.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert!(mock.weights_requests().is_empty());
    }
}

#[tokio::test]
async fn a_download_that_was_killed_is_no_model_and_blocks_nobody() {
    let mock = MockHub::start(bert(), Some(Fault::Stall)).await;
    let (hub, source) = (mock.hub(), source());
    tokio::select! {
        result = hub.pull(&source) => panic!("{result:?}"),
        () = mock.weights_requested() => assert!(!hub.is_on_disk(&source)),
    }
    // A killed process, unlike a dropped future, leaves its files behind.
    let staging = mock.cache.path().join(".example--tiny.partial");
    fs::create_dir_all(&staging).unwrap();
    fs::write(staging.join(files::MODULES), "[{").unwrap();

    mock.recover();
    Embedder::load(&hub.pull(&source).await.unwrap()).unwrap();
    assert_eq!(mock.folders(), ["example--tiny"]);
}

#[tokio::test]
async fn weights_cut_short_on_disk_are_fetched_again() {
    let mock = MockHub::start(bert(), None).await;
    let weights = mock.hub().pull(&source()).await.unwrap().join(files::WEIGHTS);
    fs::write(&weights, &bert()[files::WEIGHTS][..4000]).unwrap();
    mock.hub().pull(&source()).await.unwrap();
    assert_eq!(fs::read(weights).unwrap(), bert()[files::WEIGHTS]);
}

#[tokio::test]
async fn the_token_goes_to_the_endpoint_and_not_where_it_redirects() {
    let storage = MockHub::start(bert(), None).await;
    let mock = MockHub::start(bert(), Some(Fault::Redirect(storage.endpoint.clone()))).await;
    let hub = Hub { token: Some("hf_secret".into()), endpoint: format!("{}/", mock.endpoint), ..mock.hub() };
    hub.pull(&source()).await.unwrap();
    assert!(mock.weights_requests()[0].contains("authorization: Bearer hf_secret"));
    assert!(!storage.weights_requests()[0].contains("hf_secret"));
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let mock = MockHub::start(bert(), None).await;
    let file = mock.cache.path().join("file");
    fs::write(&file, "").unwrap();
    for (hub, setting) in [
        (Hub { endpoint: "no-scheme".to_owned(), ..mock.hub() }, "HF_ENDPOINT"),
        (Hub { cache_folder: Some(file), ..mock.hub() }, "TOKENWEIR_MODELS"),
        (Hub { cache_folder: None, ..mock.hub() }, "TOKENWEIR_MODELS"),
    ] {
        let error = hub.pull(&source()).await.unwrap_err().to_string();
        assert!(error.contains(setting), "{error}");
    }
}
